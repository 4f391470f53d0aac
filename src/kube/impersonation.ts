import { validateHeaderValue } from 'node:http';
import * as z from 'zod/mini';

const names = z.nullish(z.array(z.string()));
const entry = z.object({
  as: z.nullish(z.string()),
  'as-uid': z.nullish(z.string()),
  'as-groups': names,
  'as-user-extra': z.nullish(z.record(z.string(), names)),
});

/** The headers for whom a kubeconfig's user entry acts as. The library reads only `as`. */
export function impersonationHeaders(user: unknown): Record<string, string[]> {
  const { data, error } = z.safeParse(entry, user ?? {});
  if (!data) {
    const [{ path }] = error.issues as [z.core.$ZodIssue];
    throw new Error(
      `the user's ${path.join('.')} has the wrong type; as-groups and each key of as-user-extra take a list of strings`,
    );
  }
  const extras = Object.entries(data['as-user-extra'] ?? {});
  const headers = [
    ['Impersonate-User', data.as ? [data.as] : []] as const,
    ['Impersonate-Uid', data['as-uid'] ? [data['as-uid']] : []] as const,
    ['Impersonate-Group', data['as-groups']] as const,
    ...extras.map(
      ([key, values]) => [`Impersonate-Extra-${encodeURIComponent(key)}`, values] as const,
    ),
  ].flatMap(([name, values]) =>
    values?.length ? [[name, values.map((value) => headerValue(name, value))] as const] : [],
  );
  if (headers.length > 0 && !data.as)
    throw new Error('the user has as-groups, as-uid or as-user-extra, which need a name in as');
  return Object.fromEntries(headers);
}

/** Node sends each character as one byte, and the server reads UTF-8. */
function headerValue(name: string, value: string): string {
  const bytes = Buffer.from(value).toString('latin1');
  validateHeaderValue(name, bytes);
  return bytes;
}
