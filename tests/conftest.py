def pytest_addoption(parser):
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="on a GPU, allocate each array on its own, so that compute-sanitizer knows its ends",
    )
