import { readFileSync, writeFileSync } from 'node:fs';

// package.json is the one source of the version. `npm version` runs this to carry it to the files
// that cannot read it from there.
const FIELDS = {
  'deploy/kustomization.yaml': /(newTag): .*/,
  'deploy/chart/Chart.yaml': /^(version|appVersion): .*/gm,
};
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
for (const [file, field] of Object.entries(FIELDS))
  writeFileSync(file, readFileSync(file, 'utf8').replace(field, `$1: ${version}`));
