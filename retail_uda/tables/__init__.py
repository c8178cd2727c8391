"""The papers' tables: methods by tasks on a public data set, beside the published figures."""
