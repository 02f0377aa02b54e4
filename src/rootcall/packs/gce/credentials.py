"""Access tokens from Google's own library, for those who give no token themselves."""

import threading
import warnings
from functools import partial
from typing import Any

from rootcall.packs.gce.settings import Settings
from rootcall.plugin import BackendError, InputError
from rootcall.sdk.files import read_file
from rootcall.sdk.text import decoded, parsed_json, single_line
from rootcall.sdk.tls import tls_problem

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Credentials:
    def __init__(self, settings: Settings) -> None:
        self._timeout, self._found, self._turn = settings.timeout, None, threading.Lock()
        self._file: Any = None
        if path := settings.credentials_file:
            self._file = parsed_json(decoded(read_file(path.expanduser(), 2**20)), str(path))
            if not isinstance(self._file, dict) or "type" not in self._file:
                raise InputError(f"{path} is not a Google credentials file, such as a service account's key")

    def token(self) -> str:
        """Return an access token. This blocks while one that is about to expire is refreshed."""
        try:
            import google.auth
            from google.auth.exceptions import GoogleAuthError
            from google.auth.transport.requests import Request
        except ImportError:
            raise BackendError("these credentials need google-auth; install rootcall with the 'gce' extra") from None
        auth: Any = google.auth
        try:
            with self._turn:
                if self._found is None:
                    with warnings.catch_warnings(action="ignore"):  # about files from strangers; this is the user's
                        load = partial(auth.load_credentials_from_dict, self._file) if self._file else auth.default
                        self._found = load(scopes=SCOPES)[0]
                found: Any = self._found
                if not found.valid:
                    found.refresh(partial(Request(), timeout=self._timeout))
                return str(found.token)
        except (GoogleAuthError, ValueError) as error:
            why = tls_problem(error, "give its CA with REQUESTS_CA_BUNDLE") or single_line(str(error.args[0]))
            raise BackendError(f"cannot sign in to Google Cloud: {why}") from None
