import subprocess
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from quantwire.v1 import quantizer_pb2, tensor_pb2

PROTO = Path(__file__).resolve().parents[2] / "proto"


def test_committed_stubs_match_the_proto_files(tmp_path):
    """Compares descriptors, not text, so that any version of protoc can make the check."""
    names = sorted(str(path.relative_to(PROTO)) for path in PROTO.rglob("*.proto"))
    subprocess.run(["protoc", f"-I{PROTO}", f"-o{tmp_path / 'set'}", *names], check=True)
    current = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for field in (f for file in current for message in file.message_type for f in message.field):
        field.ClearField("json_name")  # Generated code leaves it out.

    committed = [
        FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in (tensor_pb2, quantizer_pb2)
    ]
    assert list(current) == committed, "the stubs are stale: run client/python/generate.sh"


def test_committed_aliases_match_the_kernels():
    copy = PROTO.parent / "client/python/src/quantwire/aliases.json"
    original = PROTO.parent / "kernels/aliases.json"
    assert copy.read_text() == original.read_text(), "run client/python/generate.sh"
