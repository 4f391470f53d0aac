import js from '@eslint/js';
import tseslint from 'typescript-eslint';

const OBJECTS = ['workload', 'node', 'slice', 'conditions', 'text'];
const mayImport = {
  text: [],
  conditions: [],
  kube: [],
  config: ['text'],
  slice: ['conditions', 'text'],
  node: ['slice', 'conditions', 'text'],
  workload: ['node', 'slice', 'conditions', 'text'],
  runtime: ['kube', 'text'],
  admission: [...OBJECTS, 'config', 'kube', 'runtime'],
  'admission/decide': [...OBJECTS, 'config'],
  webhook: [...OBJECTS, 'config', 'runtime'],
  manager: [...OBJECTS, 'admission', 'webhook', 'config', 'kube', 'runtime'],
  sandbox: ['kube'],
  'sandbox/demo': [...OBJECTS, 'sandbox', 'config', 'kube'],
};
const folders = ['cli', ...Object.keys(mayImport).filter((folder) => !folder.includes('/'))];
/** The stages of a reconcile, each with the later ones that it may not import. */
const laterStages = {
  'admission/decide': ['observe', 'apply', 'reconcilers', 'metrics'],
  'admission/observe': ['apply', 'reconcilers', 'metrics'],
  'admission/apply': ['reconcilers', 'metrics'],
};
mayImport['admission/observe'] = mayImport['admission/apply'] = mayImport.admission;

// Types carry no behaviour, so any folder may name another's.
const importDirection = Object.entries(mayImport).map(([folder, allowed]) => ({
  files: [`src/${folder}/**/*.ts`],
  rules: {
    '@typescript-eslint/no-restricted-imports': [
      'error',
      {
        patterns: [...folders, ...(laterStages[folder] ?? [])]
          .filter((other) => other !== folder && !allowed.includes(other))
          .map((other) => ({
            regex: `^(\\.\\./)+${other}/`,
            allowTypeImports: true,
            message: `src/${folder} may not depend on ${other}/: see docs/development/architecture.md.`,
          })),
      },
    ],
  },
}));

const nodeGlobals = Object.fromEntries(
  Object.getOwnPropertyNames(globalThis).map((name) => [name, 'readonly']),
);

export default tseslint.config(
  { ignores: ['dist', 'coverage'] },
  js.configs.recommended,
  { languageOptions: { globals: nodeGlobals }, rules: { eqeqeq: 'error' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
      complexity: ['error', 20],
      'max-depth': ['error', 4],
      'max-lines': ['error', { max: 300, skipBlankLines: true, skipComments: true }],
    },
  },
  ...importDirection,
);
