from enum import IntEnum


class Kind(IntEnum):
    ONCE = 0
    IDEMPOTENT = 1
    READ = 2


class Ruling(IntEnum):
    ALLOW = 0
    ASK = 1
    DENY = 2
