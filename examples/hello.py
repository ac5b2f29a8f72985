import os
from pathlib import Path

import pandas as pd

sales = pd.DataFrame({"city": ["Oslo", "Lima", "Oslo"], "amount": [3, 4, 5]})
print(sales.groupby("city").amount.sum().to_dict())
print("gVisor:", "gvisor" in Path("/proc/cmdline").read_text(), "| uid:", os.getuid())
