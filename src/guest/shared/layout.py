"""Where things are inside the sandbox, and who owns them."""

import sys

USER = 1000
# The installer is the same user in another group, which hides the mirror's token and the staging folder from user code.
INSTALLER_GROUP = 1001

WORKSPACE = "/workspace"
USERS_FOLDERS = (WORKSPACE, "/mnt", "/tmp")
# Spilled output and plots. They are in the workspace so that file tools can read them, but they are never changes.
OWN_FOLDER = ".pymcp"
# A link to LASTING_HOME.
HOME = "/tmp/home"

# The whole volume, closed to user code. WORKSPACE and PACKAGES are two of its folders, mounted again.
VOLUME = "/var/lib/pymcp"
PACKAGES = "/packages"
LASTING_HOME = f"{PACKAGES}/home"
# In PACKAGES: what installs have replaced, for undo. Volumes hold it under this name.
TRASH = ".attic"
ABI = f"cp{sys.version_info[0]}{sys.version_info[1]}{sys.abiflags}"
ENVIRONMENT = f"{PACKAGES}/{ABI}"
SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}{'t' if 't' in sys.abiflags else ''}/site-packages"

# As PYTHONUSERBASE, it keeps a starting Python from running what lies in the user's home.
NO_USER_BASE = "/nonexistent/pymcp"
# As PYTHONHASHSEED, it gives a text the same hash in each of a session's interpreters, and so a set the same order.
HASH_SEED = "1729104729"
# How the names begin of the environment variables that a library reads as it loads, which it can do only once.
READ_AT_IMPORT = {"numpy": ("NPY_", "NUMPY_", "OPENBLAS_", "OMP_"), "pandas": ("PANDAS_",), "pyarrow": ("ARROW_",)}
# Starts the named entry of the guest, whose code is on descriptor 4.
BOOT = (
    "import marshal,os;f=marshal.loads(os.pread(4,1<<24,0));os.close(4);m={'__name__':'_pymcp.loader'};"
    "exec(marshal.loads(f['loader.py']),m);m['start'](f,%r)"
)

PROXY_PORT = 3128
MIRROR_PORT = 3141
DNS_PORT = 53
# Begins a datagram to that port which is no query, but the host and port that code wants.
ANNOUNCEMENT = b"pymcp wants "
# In place of the host in one: code has reached this port of its own.
REACHED = "(reached)"

# A request to a worker is padded to this size, so that one read takes a small one whole, and nothing of the next.
REQUEST_BYTES = 1024
# In one request to a worker.
MAX_DESCRIPTORS = 12
# gVisor faults in the whole buffer of a read, however little comes. So one is large only in the middle of a message.
FIRST_READ_BYTES = 2048

MB = 1 << 20
