"""Reads a cubin, which is an ELF file."""

import struct


def section(code, name):
    (start,) = struct.unpack_from("<Q", code, 40)
    size, count, strings = struct.unpack_from("<3H", code, 58)
    headers = [struct.unpack_from("<I20xQQ", code, start + k * size) for k in range(count)]
    names, wanted = code[headers[strings][1] :], f"{name}\0".encode()
    [found] = [code[at : at + n] for own, at, n in headers if names[own:].startswith(wanted)]
    return found
