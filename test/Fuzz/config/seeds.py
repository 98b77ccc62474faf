"""Writes a converter.cfg in each encoding and style into a folder."""

import sys
from pathlib import Path

TEXTS = [
    "[registry]\nplugin_path=beside.so;/lib/b.so\ndisable_fusion=off\n",
    "; note\r\n[ Registry ]\r\nplugin_path = \"a b.so\" # note\r\ndisable_fusion\u00a0= 'ON'\r\n",
    "[registry]\nfusion_blacklists=ConvActivationFusion, 'constfoldpass',\n",
    "[registry]\nplugin_paths=a.so\n",
]

for number, text in enumerate(TEXTS):
    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        Path(sys.argv[1], f"{number}-{encoding}.cfg").write_bytes(text.encode(encoding))
