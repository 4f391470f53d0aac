import { type Command, Option } from 'commander';
import { fieldName } from '../../webhook/job/fields.js';
import { readInput, Unreadable } from './input.js';
import { judge, type CheckedObject } from './judge.js';
import { objectsIn, type SourceObject } from './objects.js';
import { port } from './port.js';
import {
  checkedObjectLines,
  jsonText,
  manifestLines,
  summaryLine,
  type UnreadInput,
  unreadLine,
} from './report.js';
import { flagOf, gatesFlag, parsedOptions } from '../../config/flags.js';
import { rowsIn, type WebhookOptions } from '../../config/policy.js';
import { UsageError } from '../../config/usage-error.js';
import { BOOLEAN, GATE } from '../../config/values.js';

const WEBHOOK_FLAGS = rowsIn('webhook').flatMap(([, row]) => (row.kind === GATE ? [] : row));
const TOGGLES = WEBHOOK_FLAGS.filter(({ kind }) => kind === BOOLEAN).map(({ flag }) => flag);
/** An object's name that is also a valid label value. */
const QUEUE_NAME = /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/;
/** The report is held until the end, so what one file adds to it is bounded. */
const MOST_OBJECTS = 100_000;
const MOST_FINDINGS = 20_000;

interface CheckFlags {
  print?: boolean;
  port?: boolean;
  queue?: string;
  output: 'text' | 'json';
}

interface Report {
  objects: CheckedObject[];
  unreadable: UnreadInput[];
}

export function define(command: Command): void {
  command
    .description(
      "Say which Slices each job would get, or what is wrong with it, by the webhook's own code and with no cluster.",
    )
    .argument('<file...>', 'YAML or JSON manifests; - is standard input')
    .option('--print', 'print the manifests as the webhook would leave them')
    .option(
      '--port',
      'print the manifests rewritten from fixed node pools to Slices, and list each change',
    )
    .option('--queue <name>', 'with --port, the LocalQueue for jobs that name none')
    .addOption(
      new Option('-o, --output <format>', 'how to report')
        .choices(['text', 'json'])
        .default('text'),
    )
    .addHelpText(
      'after',
      '\nExits with 1 if a job has an error, and with 2 if input is unreadable.',
    )
    .action(check);
  for (const option of [...WEBHOOK_FLAGS.map(flagOf), gatesFlag()])
    command.addOption(option.preset(undefined).helpGroup('As given to slicegate run:'));
  // Otherwise a bare flag would take the file after it for its value.
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (args) =>
    parseOptions(args.map((arg) => (TOGGLES.includes(arg) ? `${arg}=true` : arg)));
}

async function check(files: string[], flags: CheckFlags, command: Command): Promise<void> {
  if (files.filter((file) => file === '-').length > 1)
    throw new UsageError('standard input can be read once; give - only once');
  if (flags.queue !== undefined && !flags.port) throw new UsageError('--queue needs --port');
  if (flags.queue !== undefined && !QUEUE_NAME.test(flags.queue))
    throw new UsageError('--queue must be the name of a LocalQueue, such as tpu');
  const options = parsedOptions(command, 'webhook');
  const report = await judgeFiles(files, (file, source) => {
    const checked = checkObject(file, source, options, flags);
    if (flags.output === 'json' || !checked.manifest) return checked;
    write(process.stdout, manifestLines(checked.manifest));
    return { ...checked, manifest: undefined };
  });
  const { objects, unreadable } = report;

  write(process.stderr, unreadable.map(unreadLine));
  if (flags.output === 'json') {
    write(process.stdout, [jsonText(report)]);
  } else if (objects.length > 0) {
    write(flags.print || flags.port ? process.stderr : process.stdout, [
      ...objects.flatMap(checkedObjectLines),
      summaryLine(objects, unreadable),
    ]);
  }
  if (unreadable.length > 0) process.exitCode = 2;
  else if (objects.some(({ result }) => result === 'mistakes')) process.exitCode = 1;
}

function checkObject(
  file: string,
  source: SourceObject,
  options: WebhookOptions,
  flags: CheckFlags,
): CheckedObject {
  const ported = flags.port ? port(source.value, flags.queue, options) : undefined;
  const value = (ported?.object ?? source.value) as SourceObject['value'];
  const checked = judge(file, { ...source, value }, options);
  const changes = ported?.changes.map(({ path, message }) => ({
    line: source.lineOf(path),
    field: fieldName(path),
    message,
  }));
  return { ...checked, changes, manifest: flags.print ? checked.manifest : ported?.object };
}

async function judgeFiles(
  files: string[],
  checkOne: (file: string, source: SourceObject) => CheckedObject,
): Promise<Report> {
  const report: Report = { objects: [], unreadable: [] };
  const names = files.map((file) => (file === '-' ? '<stdin>' : file));
  for (const [index, file] of names.entries()) {
    const text = await readInput(files[index]!).catch((error: unknown) => {
      if (error instanceof Unreadable) return error;
      throw error;
    });
    let [objects, findings] = [0, 0];
    for (const found of text instanceof Unreadable ? [text] : objectsIn(text)) {
      if (++objects > MOST_OBJECTS || findings > MOST_FINDINGS) {
        const message = `it has over ${MOST_OBJECTS} objects or ${MOST_FINDINGS} findings, and the rest is not checked; split it into several files`;
        report.unreadable.push({ file, message });
        break;
      }
      if (found instanceof Unreadable) {
        report.unreadable.push({ file, line: found.line, message: found.message });
        continue;
      }
      const checked = checkOne(file, found);
      report.objects.push(checked);
      findings += checked.findings.length;
    }
  }
  // A generator that failed upstream in a pipe must not pass for a sound manifest.
  if (report.objects.length + report.unreadable.length === 0)
    report.unreadable = names.map((file) => ({ file, message: 'there is no object in it' }));
  return report;
}

function write(stream: NodeJS.WriteStream, lines: string[]): void {
  if (lines.length > 0) stream.write(`${lines.join('\n')}\n`);
}
