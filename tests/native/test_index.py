import shutil
import subprocess
from pathlib import Path

from effectgate.core.index import EFFECT, OWNER, Effect
from effectgate.core.table import Kind, Status
from effectgate.journal.native import NativeIndex

NATIVE = Path(__file__).parents[2] / "native"
PRINT_HASHES = r"""
#include <stdio.h>
#include "siphash.h"
int main(void) {
    uint8_t bytes[64];
    for (int i = 0; i < 64; i++) bytes[i] = i;
    uint64_t words[2] = {little_endian(bytes, 8), little_endian(bytes + 8, 8)}, out[2];
    for (size_t size = 16; size < 64; size += 23) {
        siphash(words, words[0], words[1], bytes + 16, size - 16, out);
        for (int i = 0; i < 16; i++) printf("%02X", (uint8_t)(out[i / 8] >> i % 8 * 8));
        puts("");
    }
}
"""


def test_the_index_hash_is_siphash(tmp_path):
    program = tmp_path / "hashes"
    compiler = [shutil.which("cc"), "-x", "c", "-", f"-I{NATIVE}", "-o", program]
    subprocess.run(compiler, input=PRINT_HASHES, text=True, check=True)
    # From OpenSSL's SIPHASH with the key 00..0f, on the first 16, 39 and 62 of the bytes 00, 01...
    assert subprocess.check_output([program], text=True).split() == [
        "6EE2A4CA67B054BBFD3315BF85230577",
        "528A5BB93BAF2C9C4473CCE5D0D22BD9",
        "5853542321F567A005D547A4F04759BD",
    ]


def test_names_and_running_effects_survive_growth():
    index = NativeIndex()
    for slot in range(5000):
        index.bind(EFFECT, slot % 7, b"key %d" % slot, slot)
        index.write(slot, Effect(bytes(32), slot, slot, False, True, Kind.ONCE, Status.RUNNING))
    for slot in range(0, 5000, 3):
        effect = index.read(slot)
        effect.status = Status.DONE
        index.write(slot, effect)
    assert all(index.find(EFFECT, slot % 7, b"key %d" % slot) == slot for slot in range(5000))
    assert index.find(EFFECT, 1, b"key 0") is None
    assert index.find(OWNER, 0, b"key 0") is None
    assert sorted(index.running()) == [slot for slot in range(5000) if slot % 3]
