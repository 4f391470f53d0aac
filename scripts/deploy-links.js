// Helm reads no file outside a chart, so the manifests are in deploy/chart/files, and deploy/ has a
// symbolic link to each. npm packs no link, so `copy` puts copies there until `link` is run.
import { cpSync, readdirSync, rmSync, symlinkSync } from 'node:fs';

const PLACE = {
  copy: (name) => cpSync(`deploy/chart/files/${name}`, `deploy/${name}`, { recursive: true }),
  link: (name) => symlinkSync(`chart/files/${name}`, `deploy/${name}`),
};

const place = PLACE[process.argv[2]];
if (!place) throw new Error('Pass copy or link.');
for (const name of readdirSync('deploy/chart/files')) {
  rmSync(`deploy/${name}`, { recursive: true, force: true });
  place(name);
}
