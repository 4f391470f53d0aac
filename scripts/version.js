import { readFileSync, writeFileSync } from 'node:fs';

// package.json is the one source of the version. `npm version` runs this to carry it to the only
// file that cannot read it from there.
const KUSTOMIZATION = 'deploy/kustomization.yaml';
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const text = readFileSync(KUSTOMIZATION, 'utf8');
writeFileSync(KUSTOMIZATION, text.replace(/newTag: .*/, `newTag: ${version}`));
