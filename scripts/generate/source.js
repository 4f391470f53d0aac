// The tables that the generated files follow from. They are TypeScript, which Node 20 cannot import.
import { buildSync } from 'esbuild';

const contents = `
  export { NAMESPACE, WEBHOOK_SERVICE_NAME } from './src/config/installation.ts';
  export { rowsIn } from './src/config/policy.ts';
  export { fieldOf } from './src/config/row.ts';
  export { GROUPS } from './src/config/table.ts';
  export * as kinds from './src/config/values.ts';
  export { registeredWebhooks } from './src/webhook/registration/webhooks.ts';`;
const { outputFiles } = buildSync({
  stdin: { contents, resolveDir: '.' },
  bundle: true,
  format: 'esm',
  platform: 'node',
  banner: {
    js: "const require = process.getBuiltinModule('node:module').createRequire(process.execPath);",
  },
  write: false,
});
const code = Buffer.from(outputFiles[0].contents).toString('base64');

export const source = await import(`data:text/javascript;base64,${code}`);

/** A row's help as the start of a sentence. */
export function meaningOf({ help }) {
  return help[0].toUpperCase() + help.slice(1);
}
