import js from '@eslint/js';
import tseslint from 'typescript-eslint';

const mayImport = {
  conditions: [],
  kube: [],
  slice: ['conditions'],
  workload: ['slice', 'conditions'],
  runtime: ['kube'],
  admission: ['workload', 'slice', 'conditions', 'kube', 'runtime'],
  'admission/decide': ['workload', 'slice', 'conditions'],
  webhook: ['workload', 'slice', 'runtime'],
  sandbox: ['kube'],
};
const folders = ['cli', ...Object.keys(mayImport).filter((folder) => !folder.includes('/'))];

// Types carry no behaviour, so any folder may name another's.
const importDirection = Object.entries(mayImport).map(([folder, allowed]) => ({
  files: [`src/${folder}/**/*.ts`],
  rules: {
    '@typescript-eslint/no-restricted-imports': [
      'error',
      {
        patterns: folders
          .filter((other) => other !== folder && !allowed.includes(other))
          .map((other) => ({
            regex: `^(\\.\\./)+${other}/`,
            allowTypeImports: true,
            message: `src/${folder} may not depend on src/${other}: see docs/architecture.md.`,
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
