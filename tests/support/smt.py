"""Z3 as a user's solver: it reads a script, and prints its answers."""

import z3


def z3_prints(script):
    context = z3.Context()
    return z3.Z3_eval_smtlib2_string(context.ref(), script).split()
