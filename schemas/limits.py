"""Limits on input, set well above real use. docs/reference/messages.md lists them."""

MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_NAME_LENGTH = 256
MIN_RATE_HZ, MAX_RATE_HZ = 10, 1_000_000
MIN_WINDOW_S, MAX_WINDOW_S = 0.001, 10
MAX_RPM = 25_000
STOPPED_BELOW_RPM = 30
MAX_LOAD = 1.5  # engines do run above their rating
MAX_KW = 100_000
MIN_TEMPERATURE_C, MAX_COOLANT_C, MAX_EXHAUST_C = -70, 200, 1300
MAX_VALUE = 1e30  # of any other reading
MAX_READINGS = 256  # in `exhaust_c` or `values`
MAX_EDGES = 100_000  # in one crank message
MAX_EDGE_OFFSET_S = 60
MAX_TIME_S = 7_258_118_400  # the year 2200
MAX_CHANNELS = 64  # for one engine
MAX_ENGINES = 10_000  # for one worker, or one site
MAX_SITES = 10_000
