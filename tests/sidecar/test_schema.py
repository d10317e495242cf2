"""`make check-protobuf` runs this under each major version of protobuf."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import google.protobuf

from effectgate.sidecar import schema
from effectgate.sidecar.messages import message_of
from effectgate.views import Effect, Hold, Verdict


def test_the_descriptor_set_is_not_stale(tmp_path):
    compiled = tmp_path / "gate.binpb"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--descriptor_set_out={compiled}"]
    kernel = Path(schema.__file__).parents[2]
    subprocess.run([*protoc, "-I.", "effectgate/sidecar/gate.proto"], cwd=kernel, check=True)
    shipped = files("effectgate.sidecar").joinpath("gate.binpb").read_bytes()
    assert compiled.read_bytes() == shipped, "Run `make proto`."


def test_a_verdict_survives_the_wire():
    assert google.protobuf.__version__.startswith(os.environ.get("EFFECTGATE_PROTOBUF", ""))
    args, noon = '{"to":"Zoë"}'.encode(), datetime(2030, 1, 1, 12, tzinfo=UTC)
    hold = Hold("h", "r", "k", "mail", args, "twin", "pending", noon, noon, None, "", ("r", "k0"))
    effect = Effect("r", "k", "mail", args, args, "once", "held", None, 0, hold, None, None)
    sent = message_of(schema.METHODS["Submit"].output_type, Verdict("held", effect=effect))

    got = schema.MESSAGES["Verdict"].FromString(sent.SerializeToString())

    assert (got.kind, got.effect.args_json) == ("held", '{"to":"Zoë"}')
    assert (got.hold.created, got.hold.twin_of.key) == ("2030-01-01T12:00:00+00:00", "k0")
    assert [got.HasField("permit"), got.hold.HasField("by")] == [False, False]
    assert got.hold.HasField("note")


def test_an_envelope_carries_any_bytes():
    payload = bytes(range(256))
    sent = schema.Envelope(payload=payload).SerializeToString()
    assert schema.Envelope.FromString(sent).payload == payload


def test_no_request_can_name_its_sender():
    requests = [method.input_type for method in schema.METHODS.values()]
    fields = {field.name for request in requests for field in request.fields}
    assert "run" in fields
    assert fields.isdisjoint({"by", "role", "namespace"})
