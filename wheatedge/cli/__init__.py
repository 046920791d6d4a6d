"""The command line. Heavy imports happen inside each command, so that help is instant."""
