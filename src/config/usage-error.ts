/** A wrong command line or unreadable input: one line on standard error, and exit code 2. */
export class UsageError extends Error {}
