// Helm reads no file outside a chart, and npm packs no symbolic link, so the chart holds copies of
// the manifests that it shares with deploy/. Run this after editing one of them.
import { copyFileSync, mkdirSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';

const COPIES = 'deploy/chart/files';
const SHARED = [
  'flow-schema.yaml',
  'monitoring/alerts.yaml',
  'monitoring/dashboard.json',
  'monitoring/scraping.yaml',
  'network-policy/network-policy.yaml',
  'node-policy.yaml',
  'priority-class/priority-class.yaml',
  'rbac.yaml',
  'reader.yaml',
  'repair.yaml',
  'services.yaml',
  'slicepolicy.yaml',
  'webhooks.yaml',
];

rmSync(COPIES, { recursive: true, force: true });
mkdirSync(COPIES);
for (const path of SHARED) copyFileSync(join('deploy', path), join(COPIES, basename(path)));
