// Rewrites the webhooks of deploy/webhooks.yaml from the table of kinds. Run it after editing that.
import { readFileSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';
import { format, resolveConfig } from 'prettier';
import { isScalar, parseDocument, visit } from 'yaml';

const FILE = 'deploy/webhooks.yaml';
const contents = `
  import { NAMESPACE, WEBHOOK_SERVICE_NAME } from './src/config/installation.ts';
  import { registeredWebhooks } from './src/webhook/registration.ts';
  export default registeredWebhooks({ name: WEBHOOK_SERVICE_NAME, namespace: NAMESPACE });`;
const { outputFiles } = buildSync({
  stdin: { contents, resolveDir: '.' },
  bundle: true,
  format: 'esm',
  platform: 'node',
  write: false,
});
const code = Buffer.from(outputFiles[0].contents).toString('base64');
const { default: webhooks } = await import(`data:text/javascript;base64,${code}`);

const document = parseDocument(readFileSync(FILE, 'utf8'));
document.set('webhooks', document.createNode(webhooks, { aliasDuplicateObjects: false }));
visit(document, { Seq: (_, list) => void (list.flow = list.items.every(isScalar)) });
const options = { ...(await resolveConfig(FILE)), filepath: FILE };
writeFileSync(FILE, await format(document.toString({ lineWidth: 0 }), options));
