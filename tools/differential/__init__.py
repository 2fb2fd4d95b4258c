"""Seeded random graphs with TensorFlow's answers, to catch a wrong fusion or a wrongly reused buffer.

    make differential                                    # makes the graphs once, and then runs them
    python -m tools.differential --first 1234 --count 1 --show build/one
    go test . -run TestFixtures -fixtures build/one

A graph depends only on its seed, which is in the name of its signature.
"""
