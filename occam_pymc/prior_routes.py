"""The routes that average the likelihood over the prior."""

from typing import Any

PRIOR_ROUTES: dict[str, Any] = {}
