"""What a pod's first start leaves in its log."""

from tests.server.process import ServerProcess


def test_a_server_that_is_told_to_make_no_admin_token_prints_none(location):
    with ServerProcess(location, "--no-admin-token") as server:
        assert server.stdout == ""
