//! Black-box tests and benchmarks, on the sandbox and in kind.
