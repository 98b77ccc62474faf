"""Lists what C and C++ headers declare, from Clang's syntax tree."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenon_utils.freeze import INCLUDE, capture

# Any other struct is passed in arrays or by value, or is filled by older code.
GROWING_STRUCTS = {
    "TenonCompilerApi",
    "TenonDeviceApi",
    "TenonDeviceTraits",
    "TenonExtension",
    "TenonHostApi",
    "TenonKernelCall",
    "TenonKernelInfo",
    "TenonLaunchInfo",
    "TenonLoadOptions",
    "TenonRegistrar",
    "TenonSessionOptions",
    "TenonTensorInfo",
    "net_options",
}
OWN_NAME = re.compile("tenon|net_", re.IGNORECASE)
DUMP = ["-fsyntax-only", "-Xclang", "-ast-dump=json"]


def get_children(node: Any, kind: str) -> list[Any]:
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def find_value(node: Any) -> str:
    return str(node["value"]) if "value" in node else find_value(node["inner"][0])


def list_c(header: Path) -> Iterator[str]:
    """All that the layout and the calls of a built program depend on."""
    command: list[str | Path] = ["clang", "-xc", "-I", INCLUDE, header]
    for node in json.loads(capture(*command, *DUMP))["inner"]:
        for constant in get_children(node, "EnumConstantDecl"):
            if OWN_NAME.match(constant["name"]):
                yield f"{constant['name']} = {find_value(constant)}"
        if not OWN_NAME.match(name := node.get("name", "")):
            continue
        fields = get_children(node, "FieldDecl")
        for index, field in enumerate(fields):
            yield f"{name} {index:02}: {field['name']}: {field['type']['qualType']}"
        if fields and name not in GROWING_STRUCTS:
            yield f"{name} has {len(fields)} fields"
        if "type" in node and not node["type"]["qualType"].endswith(f" {name}"):
            yield f"{name}: {node['type']['qualType']}"
    macros = capture(*command, "-E", "-dM")
    for name in re.findall(r"(?m)^#define ((?:TENON|NET)_\w+)", macros):
        if not name.endswith("_H"):
            yield name


def list_members(node: Any, scope: str) -> Iterator[str]:
    name = node.get("name", "")
    if name == "detail" or node.get("isImplicit") or not node["kind"].endswith("Decl"):
        return
    if node["kind"] == "ClassTemplateDecl":
        node = get_children(node, "CXXRecordDecl")[0]
    if name and node["kind"] != "NamespaceDecl" and not name.startswith("~"):
        yield scope + name
    if node["kind"] not in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
        return
    is_public = node.get("tagUsed") != "class"
    for child in node.get("inner", []):
        if child["kind"] == "AccessSpecDecl":
            is_public = child["access"] == "public"
        # A member that is defined outside its class is listed with the class.
        elif is_public and "parentDeclContextId" not in child:
            yield from list_members(child, f"{scope}{name}::")


def list_cpp() -> Iterator[str]:
    source = "#include <tenon/Plugin.h>\n#include <tenon/RuntimeCpp.h>\n"
    flags = ["-xc++", "-std=c++17", *DUMP, "-Xclang", "-ast-dump-filter=tenon"]
    text = capture("clang++", *flags, "-I", INCLUDE, "-", stdin=source)
    for tree in re.findall(r"(?ms)^\{.*?^\}", text):
        if (node := json.loads(tree))["kind"] == "NamespaceDecl":
            yield from list_members(node, "")
