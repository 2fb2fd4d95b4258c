"""Has Jupyter demand the password in NOTEBOOK_PASSWORD, and refuse to start without one."""

import os
import sys

from jupyter_server.auth import passwd

password = os.environ.pop("NOTEBOOK_PASSWORD", "").rstrip("\r\n")  # popped, so that kernels do not inherit it
if not password:
    sys.exit("set NOTEBOOK_PASSWORD")

config = globals()["get_config"]()
config.PasswordIdentityProvider.hashed_password = passwd(password)
config.PasswordIdentityProvider.allow_password_change = False
config.IdentityProvider.token = ""
config.ServerApp.open_browser = False
config.LabApp.default_url = "/lab/tree/compare.ipynb"
