#!/usr/bin/env node
// The image's `/manager`. Google's Deployment calls it with flags and no command, which means `run`.
if (!process.argv[2] || process.argv[2].startsWith('-')) process.argv.splice(2, 0, 'run');
await import('./main.js');
