import { execFileSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { kubectlFor } from '../../../../src/cli/inspect/options.js';

test('a shell reads a suggested command back as the words that it was made of', () => {
  const words = ['delete', "job/it's; echo $HOME `echo x`", '{"a":true}', '*', ''];
  const command = kubectlFor({ kubeconfig: '/my files/config', context: 'prod' })(...words);
  const echoed = execFileSync('/bin/sh', ['-c', `printf '%s\\n' ${command}`], { encoding: 'utf8' });
  expect(echoed.split('\n').slice(0, -1)).toEqual([
    'kubectl',
    ...words,
    '--kubeconfig=/my files/config',
    '--context=prod',
  ]);
});
