"""The rules that hold only for Cilium, in the groups in which a review runs them.

The modules `stack_*` judge a stack's config. They bring pydantic, so they are imported only where there is a stack.
"""

from . import allow_lists, capabilities, envoy_limits, features, network_policies, pools, setup, source_ranges

OF_INSTALLATION = (setup, capabilities)
OF_ADDRESSES = (source_ranges, pools)
OF_ROUTES = (allow_lists, envoy_limits, features, network_policies)
