"""The messages of gate.proto, built from gate.binpb, which `make proto` compiles from it.

A generated module would refuse any protobuf older than its compiler. A descriptor set does not.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import MethodDescriptor

SERVICE = "effectgate.v1.Gate"

# The default pool, because that is where reflection looks.
_pool = descriptor_pool.Default()
[_file] = descriptor_pb2.FileDescriptorSet.FromString(
    files("effectgate.sidecar").joinpath("gate.binpb").read_bytes()
).file
_pool.AddSerializedFile(_file.SerializeToString())

METHODS: dict[str, MethodDescriptor] = dict(_pool.FindServiceByName(SERVICE).methods_by_name)
MESSAGES: dict[str, Any] = {
    name: message_factory.GetMessageClass(descriptor)
    for name, descriptor in _pool.FindFileByName(_file.name).message_types_by_name.items()
}
Envelope = MESSAGES["Envelope"]
