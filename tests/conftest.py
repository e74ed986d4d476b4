import signal

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background job starts with SIGINT ignored, and the Ctrl-C tests need it.
signal.signal(signal.SIGINT, signal.default_int_handler)
