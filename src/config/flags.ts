import { type Command, Option } from 'commander';
import { type Options, optionsFor } from './policy.js';
import { fieldOf, type Row, type Scope } from './row.js';
import { GROUPS } from './table.js';
import { BOOLEAN, booleanValue, GATE, gatesValue } from './values.js';

export function flagOf({ flag, kind, unset, help, otherwise }: Row): Option {
  const description = otherwise ? `${help} (default: ${otherwise})` : help;
  const option = new Option(`${flag} ${kind.placeholder}`, description).argParser(kind.read);
  if (kind === BOOLEAN) option.preset('true');
  return unset === undefined ? option : option.default(kind.read(unset), unset);
}

/** The one flag that sets every gate. */
export function gatesFlag(): Option {
  const gates = Object.values(GROUPS)
    .flat()
    .filter(({ kind }) => kind === GATE);
  return new Option('--feature-gates <list>', 'Gate=true or Gate=false, separated by commas')
    .argParser(gatesValue)
    .default(
      Object.fromEntries(gates.map(({ flag, unset }) => [flag, booleanValue(unset!)])),
      gates.map(({ flag, unset }) => `${flag}=${unset}`).join(', '),
    );
}

/** The options of these scopes, from a command that has parsed its arguments. */
export function parsedOptions<Scopes extends Scope>(
  command: Command,
  ...scopes: Scopes[]
): Options<Scopes> {
  const { featureGates } = command.opts<{ featureGates: Record<string, boolean> }>();
  return optionsFor(scopes, (row) =>
    row.kind === GATE ? featureGates[row.flag] : command.getOptionValue(fieldOf(row)),
  );
}

export function defineFlags(command: Command): Command {
  for (const [heading, rows] of Object.entries(GROUPS)) {
    const flags = rows.filter(({ kind }) => kind !== GATE).map(flagOf);
    if (rows === GROUPS.Verdicts) flags.push(gatesFlag());
    for (const flag of flags) command.addOption(flag.helpGroup(`${heading}:`));
  }
  // Go reads `-flag` as `--flag`, so a Deployment of Google's controller may be written either way.
  const parseOptions = command.parseOptions.bind(command);
  command.parseOptions = (args) =>
    parseOptions(args.map((arg) => arg.replace(/^-(?=[a-z]{2})/, '--')));
  return command.configureHelp({
    // Commander would add `(preset: "true")` to every boolean.
    optionDescription: ({ description, defaultValueDescription: unset }) =>
      unset ? `${description} (default: ${unset})` : description,
    // Beside names this long, a column of descriptions would not fit a terminal.
    formatItem: (term, _width, description, help) =>
      `  ${term}\n${help.boxWrap(description, (help.helpWidth ?? 80) - 6).replace(/^/gm, '      ')}`,
  });
}
