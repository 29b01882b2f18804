"""Why there is no plan and what to change; why a plan is as it is; and what else would do."""
