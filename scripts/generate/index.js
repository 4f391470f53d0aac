// Rewrites the parts of these files that follow from the tables of options and of kinds of job.
// With --check it writes nothing, and fails if one is out of date.
import { readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { withFlagTables } from './flags-page.js';
import { withChartFlags, withPolicyFields, withWebhooks } from './manifests.js';

const FILES = {
  'deploy/chart/values.schema.json': withChartFlags,
  'deploy/chart/files/slicepolicy.yaml': withPolicyFields,
  'deploy/chart/files/webhooks.yaml': withWebhooks,
  'docs/reference/flags.md': withFlagTables,
};

for (const [file, rewrite] of Object.entries(FILES)) {
  const text = readFileSync(file, 'utf8');
  const wanted = await format(rewrite(text), { ...(await resolveConfig(file)), filepath: file });
  if (wanted === text) continue;
  if (process.argv.includes('--check')) {
    console.error(`${file} is out of date. Run npm run generate.`);
    process.exitCode = 1;
  } else writeFileSync(file, wanted);
}
