"""What a fork that saves variables writes to the supervisor: records of a kind, a length and a payload."""

import struct

HEADER = struct.Struct("<BI")
# The variable that comes next; a chunk, after its digest; a sign of life; the result.
BEGIN, CHUNK, ALIVE, RESULT = range(4)
CHUNK_BYTES = 1 << 20
# Up to this size, a pickle is in the manifest itself.
INLINE_BYTES = 512
DIGEST_CHARACTERS = 64
# Why a variable is left out, where the cause is its size.
NO_MEMORY = "is too large to save in the free memory"
NO_ROOM = "is too large to save"
