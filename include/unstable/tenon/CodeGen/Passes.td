// The steps of code generation that every target shares, in the order that they run.

include "mlir/Pass/PassBase.td"

class CodeGenPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::tenon::exec::ExecDialect"];
}

def SelectKernels : CodeGenPass<"tenon-select-kernels"> {
  let summary = "Chooses each kernel's emitter and schedule";
  let description = [{
    Sets the module's `exec.target`, and asks the back end of each kernel's device.
    Transfers and the CPU's custom ops need no emitter.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"host"}], "A target of `tenon compile`">,
    Option<"tuned", "tuned", "bool", "true",
           "Use the registry's emitters, in place of each op's plain loops">,
    ListOption<"schedules", "schedules", "std::string",
               "GEMM:SCHEDULE, in place of the cost model's choice">,
    Option<"trial", "trial", "int64_t", "-1", "Take each GEMM's candidate of this number">,
  ];
}

def OutlineKernels : CodeGenPass<"tenon-outline-kernels"> {
  let summary = "Moves the kernels' ops into an executable for each device";
  let description = [{
    Kernels that differ only in their data share an `exec.entry`, and a partition
    becomes a `func.func`. Each keeps an `exec.call`. The `exec.manifest` takes down
    what will be gone with the graphs.
  }];
}

def CompilePartitions : CodeGenPass<"tenon-compile-partitions"> {
  let summary = "Has a back end compile each of its partitions to bytes";
}

def PackWeights : CodeGenPass<"tenon-pack-weights"> {
  let summary = "Puts weights in the order in which their kernels read them";
  let description = [{
    Each `#exec.input` with a packing becomes an input of its own, which is a packed
    constant. A weight is freed as soon as nothing else will read it.
  }];
}

def EmitHostCode : CodeGenPass<"tenon-emit-host-code"> {
  let summary = "Turns the graphs into the code that launches their kernels";
  let description = [{
    Adds `tenon_main` to the CPU's executable, and each device's `exec.memory` to the
    manifest. The graphs are then erased.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect", "::tenon::exec::ExecDialect",
  ];
}

def Serialize : CodeGenPass<"tenon-serialize"> {
  let summary = "Turns the code of each executable into bytes";
  let description = [{
    `tenon compile` runs it after the pipeline, in the form that `--emit` needs.
  }];
  let options = [
    Option<"form", "form", "::tenon::CodeForm", "::tenon::CodeForm::Loadable", "Of the CPU's code", [{
      ::llvm::cl::values(
        clEnumValN(::tenon::CodeForm::Loadable, "loadable", "A shared object, for a .tenon file"),
        clEnumValN(::tenon::CodeForm::Object, "object", "An object file, for a library"),
        clEnumValN(::tenon::CodeForm::Assembly, "assembly", "Text; none if there is an accelerator"))
    }]>,
  ];
}
