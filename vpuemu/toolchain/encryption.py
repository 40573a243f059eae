"""Chip keys and encrypted models, in the layouts of the vendor's published tool."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from vpuemu.errors import InputError
from vpumodel import integrity, protected
from vpumodel.errors import ModelError
from vpumodel.header import read_header

RSA_BITS = 2048
_MODEL_VERSION = 6
_PEM = serialization.Encoding.PEM


def make_chip_keys() -> tuple[bytes, bytes]:
    """Return the private and the public key, as PEM."""
    key = rsa.generate_private_key(65537, RSA_BITS)
    return (
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo),
    )


def read_public_key(pem: bytes) -> rsa.RSAPublicKey:
    try:
        key = serialization.load_pem_public_key(pem.removeprefix(b"\xef\xbb\xbf"))
    except (ValueError, UnsupportedAlgorithm):
        advice = "give the public half, chip_public.pem" if b"PRIVATE" in pem else "make one with 'vpuemu model keygen'"
        raise InputError(f"it is not a public key in PEM: {advice}") from None
    if not isinstance(key, rsa.RSAPublicKey) or not 1024 <= key.key_size <= 4096:
        raise InputError("it is not an RSA key of 1024 to 4096 bits")
    return key


def encrypt_for_chip(
    model: bytes, chip: rsa.RSAPublicKey, *, aes_bits: int = 256, chips: Sequence[str] = ()
) -> tuple[bytes, bytes]:
    """Return the encrypted model and its envelope."""
    key, iv = os.urandom(aes_bits // 8), os.urandom(16)
    wrapped = chip.encrypt(key + iv, padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None))
    envelope = protected.ENVELOPE.pack(protected.ENVELOPE_MAGIC, 1, chip.key_size, 0) + wrapped
    return _encrypt(_as_rknn(model, chips, bytes(16)), key, iv), envelope


def encrypt_for_fuses(model: bytes, fuses: bytes, *, chips: Sequence[str] = (), iv: bytes | None = None) -> bytes:
    """With no envelope to hold the IV, it takes the header's last 16 bytes, which in a real .rknn are not ours."""
    if model.startswith(protected.RKNN_MAGIC):
        raise InputError("only a .cmod can be encrypted for the eFuse key: a .rknn file has no room for the IV")
    iv = iv or os.urandom(16)
    return _encrypt(_as_rknn(model, chips, iv), protected.derive_key(fuses, "model"), iv)


def _as_rknn(model: bytes, chips: Sequence[str], last_bytes: bytes) -> bytes:
    if protected.is_encrypted(model):
        raise InputError("it is already encrypted")
    if model.startswith(protected.RKNN_MAGIC):
        if len(model) <= protected.RKNN_HEADER_SIZE or int.from_bytes(model[8:16], "little") <= 1:
            raise InputError(
                "it is cut short, or a .rknn file of version 1, which has no room for the encryption header"
            )
        if chips:
            raise InputError("--soc needs a .cmod: where a .rknn file lists its chips is not published")
        return model
    try:
        integrity.verify(model)
    except ModelError as error:
        raise InputError(f"{error}; give a sound .cmod or a .rknn file") from None
    body = protected.bind_to_chips(model, chips) if chips else model[: read_header(model).length]
    return struct.pack("<8sQQ24x16s", protected.RKNN_MAGIC, _MODEL_VERSION, len(body), last_bytes) + body


def _encrypt(plain: bytes, key: bytes, iv: bytes) -> bytes:
    body = plain[protected.RKNN_HEADER_SIZE :]
    stamp = protected.ENCRYPTION.pack(protected.ENCRYPTION_MAGIC, 1, protected.ALGORITHMS[8 * len(key)], 0, len(body))
    return plain[:24] + stamp + plain[48:64] + Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(body)
