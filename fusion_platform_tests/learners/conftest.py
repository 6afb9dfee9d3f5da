from fusion_platform_tests.support.served import registry_home  # noqa: F401
