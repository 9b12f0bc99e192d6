"""Payloads. They are the same in every run and unlike each other, so a misplaced byte shows."""
from random import Random
from string import ascii_letters

SMALL = 64
PIECES = bytes(index % 257 % 256 for index in range(256 * SMALL))


def noise(seed: int, size: int = SMALL) -> bytes:
    return Random(seed).randbytes(size)


def noises(count: int) -> list[bytes]:
    source = Random(count)
    return [source.randbytes(SMALL) for _ in range(count)]


def letters(seed: int, size: int = SMALL) -> bytes:
    return "".join(Random(seed).choices(ascii_letters, k=size)).encode()


def piece(number: int) -> bytes:
    """One of the 256 payloads that the servers make for themselves."""
    return PIECES[number % 256 * SMALL:][:SMALL]


def shuffled(count: int) -> list[int]:
    return Random(1).sample(range(count), count)
