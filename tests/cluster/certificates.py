"""A throw-away authority, a certificate that it signed, and a token."""

import secrets

from processes import output_of

SERVER_NAME = "cleave.test"


def as_arguments(flags):
    return [part for flag, value in flags.items() for part in (flag, value)]


class Credentials:
    """The files in `folder`, and the flags that name them."""

    def __init__(self, folder):
        self.authority, self.certificate = folder / "ca.crt", folder / "tls.crt"
        self.key, self.token_file = folder / "tls.key", folder / "token"
        self.token = secrets.token_hex(16)
        self.token_file.write_text(self.token + "\n")

        create = ["openssl", "req", "-x509", "-nodes", "-days", 2]
        create += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
        authority_key = folder / "ca.key"
        output_of(*create, "-subj", "/CN=tests", "-keyout", authority_key, "-out", self.authority)
        create += ["-CA", self.authority, "-CAkey", authority_key]
        create += ["-addext", f"subjectAltName=DNS:{SERVER_NAME}"]
        create += ["-addext", "basicConstraints=CA:FALSE"]
        output_of(*create, "-subj", "/CN=cleave", "-keyout", self.key, "-out", self.certificate)

        self.trust = {"--tls-ca": self.authority, "--tls-server-name": SERVER_NAME}
        self.identity = {"--tls-cert": self.certificate, "--tls-key": self.key}
        self.dialling = self.trust | {"--token-file": self.token_file}
        self.serving = self.dialling | self.identity
        self.grpcurl_trust = ["-cacert", self.authority, "-authority", SERVER_NAME]
        self.grpcurl = [*self.grpcurl_trust, "-H", f"authorization: Bearer {self.token}"]
