"""After any change to what an action read, a build gives what a first one would."""

import onnx
import pytest
import tenon
from harness import ROOT
from test_tenonfile import Project, flip_bit

# The C interface compiles in a fraction of the time. The parser multiplies by K.
SOURCE = """
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <tenon/Plugin/Interface.h>
%s
static void parse(void *data, TenonScope *scope) {
  const TenonCompilerApi *api = scope->api;
  TenonValue in[] = {api->getInput(scope, 0), api->createScalar(scope, K, TENON_FLOAT32)};
  api->setOutput(scope, 0, *api->create(scope, 0, "mul", in, 2, 0, 0, 1));
}
extern "C" int32_t tenon_plugin_version(void) { return TENON_PLUGIN_VERSION; }
extern "C" void tenon_plugin_register(TenonRegistrar *registrar) {
  TenonExtension parser = {TENON_NODE_PARSER, "onnx", "v", "Scale", 0, 1};
  parser.run = parse;
  registrar->add(registrar, &parser);
}
"""
MODEL = """<ir_version: 10, opset_import: ["" : 21, "v" : 1]>
m (float[1] x) => (float[1] y) { y = v.Scale(x) }"""
HEADER, FUNCTION = "#include <k.h>", 'extern "C" int k();\n#define K k()'
# Shell functions that write a header, an archive or a library whose value is $2.
TOOLS = """
header() { mkdir -p $1 && echo "#define K $2" > $1/k.h; }
object() { mkdir -p $1 && echo "int k() { return $2; }" | gcc -fPIC -c -xc - -o $1/k.o; }
archive() { object $1 $2 && ar rcs $1/libk.a $1/k.o; }
shared() { object $1 $2 && gcc -shared $1/k.o -o $1/libk.so; }
script() { printf '#!/bin/sh\\n%s\\n' "$2" > $1 && chmod +x $1; }
"""
READ = """int number(FILE *f) { int k = 2; if (f) fscanf(f, "%d", &k); return k; }
#define K number"""
LINK = 'linkopts = ["-La", "-Lb", "-lk"]'
# The source's definition of K, the plugin's attributes, and the commands that make
# K 2 and then 3. What they export holds for their own build.
CASES = {
    "response file": (
        "",
        'copts = ["@f"]',
        "echo @g >f; echo -DK=2 >g",
        "echo -DK=3 >g",
    ),
    "CPATH": (HEADER, "", "header a 2; header b 3; export CPATH=a", "export CPATH=b"),
    "shadowing header": (HEADER, 'includes = ["a", "b"]', "header b 2", "header a 3"),
    "__has_include": (
        '#if __has_include("on.h")\n#define K 3\n#else\n#define K 2\n#endif',
        "",
        "true",
        "touch on.h",
    ),
    "link to a folder": (
        HEADER,
        'includes = ["now"]',
        "header a 2; header b 3; ln -s a now",
        "ln -sfn b now",
    ),
    "archive": (FUNCTION, LINK, "archive b 2", "archive b 3"),
    "shadowing archive": (FUNCTION, LINK, "archive b 2", "archive a 3"),
    "LIBRARY_PATH": (
        FUNCTION,
        'linkopts = ["-lk"]',
        "archive a 2; archive b 3; export LIBRARY_PATH=a",
        "export LIBRARY_PATH=b",
    ),
    "linker script": (
        FUNCTION,
        'linkopts = ["k.ld"]',
        "object a 2; object b 3; echo 'INPUT(a/k.o)' > k.ld",
        "echo 'INPUT(b/k.o)' > k.ld",
    ),
    "LD_LIBRARY_PATH": (
        FUNCTION,
        LINK,
        "shared a 2; shared c 3; export LD_LIBRARY_PATH=a",
        "export LD_LIBRARY_PATH=c",
    ),
    "shadowing library": (
        FUNCTION,
        LINK,
        "shared a 2; export LD_LIBRARY_PATH=$PWD/c:a",
        "shared c 3; export LD_LIBRARY_PATH=$PWD/c:a",
    ),
    "library that is opened and closed": (
        """int get() { void *h = dlopen("a/libk.so", RTLD_NOW);
           int k = ((int (*)())dlsym(h, "k"))(); dlclose(h); return k; }
           #define K get()""",
        "",
        "shared a 2",
        "shared a 3",
    ),
    "compiler behind a wrapper": (
        "",
        "",
        """script cxx './real "$@"'; script real 'g++ -DK=2 "$@"'; export CXX=./cxx""",
        """script real 'g++ -DK=3 "$@"'; export CXX=./cxx""",
    ),
    "wrapper's variable": (
        "",
        "",
        """script cxx 'g++ -DK=$MINE "$@"'; export CXX=./cxx MINE=2""",
        "export CXX=./cxx MINE=3",
    ),
    "plugin's file": (READ + '(fopen("k", "r"))', "", "echo 2 > k", "echo 3 > k"),
    "plugin's new file": (READ + '(fopen("k", "r"))', "", "true", "echo 3 > k"),
    "plugin's child": (READ + '(popen("cat k", "r"))', "", "echo 2 > k", "echo 3 > k"),
    "plugin's variable": (
        '#define K atoi(getenv("MINE"))',
        "",
        "export MINE=2",
        "export MINE=3",
    ),
    "plugin's folder": (
        'struct dirent **names;\n#define K scandir("a", &names, 0, 0)',
        "",
        "mkdir a",
        "touch a/new",
    ),
}


def make_project(folder, preamble, attributes=""):
    project = Project(
        folder,
        f'plugin(name = "p", srcs = ["p.cpp"], {attributes})\n'
        'model(name = "m", src = "m.onnxtxt", plugins = [":p"], O0 = True)',
    )
    project.write("m.onnxtxt", MODEL)
    project.write("p.cpp", SOURCE % preamble)
    return project


def build(project, commands="true", times=1):
    """Gives the output of the last build, and the model's factor."""
    builds = " && ".join(["tenon build --explain > log 2>&1"] * times)
    log = project.run(f"{TOOLS}{commands}\n{builds}; s=$?; cat log; exit $s", CXX="g++")
    return log, tenon.load(project / "tenon-out/m.tenon").run({"x": [1]})["y"][0]


@pytest.mark.parametrize("case", CASES)
def test_change_is_noticed(tmp_path, case):
    preamble, attributes, before, after = CASES[case]
    project = make_project(tmp_path, preamble, attributes)
    assert build(project, before, times=2) == ("0 built, 2 cached\n", 2)
    assert build(project, after)[1] == 3


def test_only_what_was_read_counts(tmp_path):
    project = make_project(tmp_path / "one", READ + '(fopen("k", "r"))')
    build(project, "echo 2 > k")
    assert build(project, "touch k other; export OTHER=1") == ("0 built, 2 cached\n", 2)
    flip_bit(project / "k", 0)
    assert build(project) == ("[2/2] built m: 'k' changed\n1 built, 1 cached\n", 3)

    other = project.copy(tmp_path / "two")
    shared = f"export TENON_CACHE_DIR={project / '.tenon-cache'}"
    assert build(other, f"echo 2 > k; {shared}") == ("0 built, 2 cached\n", 2)
    assert build(other, f"echo 4 > k; {shared}")[1] == 4


def test_what_cannot_be_read_again_is_not_reused(tmp_path):
    project = make_project(tmp_path, READ + '(fopen("k", "r"))')
    build(project, "mkfifo k; echo 2 > k &")
    log, factor = build(project, "echo 3 > k &")
    assert "built m: it reads 'k', which is no regular file" in log and factor == 3


def test_header_that_changes_and_changes_back_during_the_build(tmp_path):
    project = make_project(tmp_path, HEADER, 'includes = ["a"]')
    wrapper = 'cat a/k.h; cp b/k.h a; g++ "$@"; cp c/k.h a'
    setup = f"header a 2; header b 3; header c 2; script cxx '{wrapper}'"
    log, _ = build(project, f"{setup}; export CXX=./cxx", times=2)
    assert "built p: 'a/k.h' changed while it was built" in log


def test_nothing_is_reused_without_a_tracer(tmp_path):
    """A process can have only one tracer, and the outer build's comes first."""
    inner = make_project(tmp_path / "inner", "#define K 2")
    outer = make_project(tmp_path, "#define K 2")
    twice = "cd inner && for i in 1 2; do CXX=g++ tenon build --explain > log; done"
    build(outer, f"""script cxx '({twice}); g++ "$@"'; export CXX=./cxx""")
    log = (inner / "log").read_text()
    assert "cannot be traced" in log and log.endswith("2 built, 0 cached\n")


def test_library_that_is_found_by_name(tmp_path):
    project = make_project(tmp_path, "")
    project.write("Tenonfile", 'model(name = "m", src = "m.onnxtxt")')
    make = f"mkdir -p $1; g++ -shared -fPIC -I {ROOT}/include -DK=$2 p.cpp"
    make = f"op() {{ {make} -o $1/libtenon_op_Scale.so; }}; export LD_LIBRARY_PATH"
    assert build(project, f"{make}=a:b; op b 2", times=2) == ("0 built, 1 cached\n", 2)
    assert build(project, f"{make}=a:b; op a 3")[1] == 3
    assert build(project, f"{make}=b")[1] == 2


@pytest.mark.parametrize("emit", ["static", "shared"])
def test_a_header_of_the_users_is_kept(tmp_path, emit):
    project = Project(
        tmp_path, f'library(name = "net", src = "m.onnx", emit = "{emit}")'
    )
    onnx.save(
        onnx.parser.parse_model(MODEL.replace("v.Scale", "Neg")), project / "m.onnx"
    )
    for header, command in [
        ("libm.h", f"tenon compile m.onnx --emit {emit}"),
        ("net.h", f"tenon compile m.onnx --emit {emit} -o net.lib"),
        ("tenon-out/libnet.h", "tenon build"),
    ]:
        project.write(header, "int mine(void);\n")
        assert "which Tenon did not write" in project.run(command, status=1)
        assert (project / header).read_text() == "int mine(void);\n"
        project.run(f"rm {header} && {command} && {command}")


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("asm", "m.s"),
        ("asm --target opencl", "m.cl"),
        ("asm --target cuda", "m.ptx"),
        ("mlir", "m.mlir"),
        ("mlir --target portable", "m.mlir"),
        ("static", "libm.a"),
        ("shared", "libm.so"),
    ],
)
def test_a_default_name_replaces_only_an_earlier_output(tmp_path, flags, name):
    project, command = Project(tmp_path), f"tenon compile m.onnxtxt --emit {flags}"
    project.write("m.onnxtxt", MODEL.replace("v.Scale", "Neg"))
    project.write(name, "mine")
    assert "Tenon did not write this file" in project.run(command, status=1)
    assert (project / name).read_text() == "mine"
    project.run(f"{command} -o {name} && {command}")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_cmake_follows_external_data(tmp_path, generator):
    project = Project(tmp_path / "a project")
    project.add_net(
        "m.onnx", save_as_external_data=True, location="my data", size_threshold=0
    )
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(App NONE)\n"
        "find_package(Tenon REQUIRED)\ntenon_add_model(net m.onnx FLAGS -O0)\n",
    )
    project.run(f"cmake -B b -G '{generator}' -DCMAKE_PREFIX_PATH={ROOT}/build")
    library = project / "b/net-model/libnet.a"
    project.run("cmake --build b")
    before = library.read_bytes()
    assert "Generating" not in project.run("cmake --build b")
    flip_bit(project / "my data", 2)
    project.run("touch 'my data' && cmake --build b")
    assert library.read_bytes() != before
