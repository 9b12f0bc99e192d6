"""What the system tests share. The fixtures that hand these out are in conftest.py."""
import pytest

pytest.register_assert_rewrite("support.audit", "support.client", "support.counter",
                               "support.server", "support.web")
