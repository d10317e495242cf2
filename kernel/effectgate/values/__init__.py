"""Arguments, results and ids: what the gate accepts, and the bytes by which it compares them."""

from effectgate.values.checking import check_args, check_result
from effectgate.values.decoding import decode, decode_exact, decode_result, parse_json
from effectgate.values.encoding import encode_args, encode_result
from effectgate.values.limits import MAX_BYTES, MAX_DEPTH, MAX_DIGITS, MAX_ID_BYTES, check_id
from effectgate.values.signature import Signature

__all__ = [
    "MAX_BYTES",
    "MAX_DEPTH",
    "MAX_DIGITS",
    "MAX_ID_BYTES",
    "Signature",
    "check_args",
    "check_id",
    "check_result",
    "decode",
    "decode_exact",
    "decode_result",
    "encode_args",
    "encode_result",
    "parse_json",
]
