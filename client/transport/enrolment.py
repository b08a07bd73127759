"""Asking the coordinator for a certificate, on an invitation."""

import grpc
from cryptography import x509

from client.site import SiteFile
from client.transport.caller import Caller
from common.protocol import wire
from common.protocol.invitation import Invitation


class Enrolment(Caller):
    def __init__(self, invitation: Invitation, file: SiteFile) -> None:
        super().__init__(invitation.name, invitation.identity, file.coordinator, file.keepalive_s, file.proxy)
        self._invitation = invitation

    def certificate_for(self, request: bytes, wait_s: float) -> x509.Certificate:
        replies = []

        def call() -> tuple[grpc.StatusCode, str] | None:
            self._invitation.require_in_date()
            try:
                with self._channel() as channel:
                    reply = channel.unary_unary(f"/{wire.SERVICE}/{wire.ENROL}")(request, timeout=self._keepalive_s)
            except grpc.RpcError as error:
                return error.code(), error.details() or ""
            replies.append(x509.load_pem_x509_certificate(reply))
            return None

        self._persist(call, wait_s)
        return replies[0]
