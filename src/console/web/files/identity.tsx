import type { VNode } from "preact";
import type { Who } from "../../protocol.ts";
import { useQuery } from "../api.ts";
import { identityOf, visible } from "../format.ts";
import { go, here, identityParams } from "../location.ts";

const FIELDS = [
  ["tenantId", "Tenant"],
  ["userId", "User"],
  ["threadId", "Thread"],
] as const;

function become(as: Who): void {
  go(here({ ...identityParams(as), version: undefined }));
}

/** Any id can be typed. Those of recent runs are offered. */
export function IdentityBar({ as }: { as: Who }): VNode {
  const recent = useQuery("identities", {}).data ?? [];
  const { fields } = identityParams(as);
  return (
    <div class="identity">
      <a class="identity-title" href={here({ path: undefined })} title="Show the routes and rules">
        Seen as
      </a>
      {FIELDS.map(([field, label], index) => {
        const within = recent.filter((who) => FIELDS.slice(0, index).every(([outer]) => who[outer] === as[outer]));
        return (
          <label key={field}>
            <span>{label}</span>
            <input
              key={as[field]}
              list={`${field}-ids`}
              placeholder="none"
              spellcheck={false}
              defaultValue={as[field] ?? ""}
              onChange={(event) => become({ ...as, [field]: event.currentTarget.value })}
            />
            <datalist id={`${field}-ids`}>
              {[...new Set(within.flatMap((who) => who[field] ?? []))].map((id) => (
                <option key={id} value={id} />
              ))}
            </datalist>
          </label>
        );
      })}
      {fields && <code title="Other context fields">{visible(fields)}</code>}
      {recent.length > 0 && (
        <select
          aria-label="Recent identities"
          value=""
          onChange={(event) => become(recent[Number(event.currentTarget.value)] as Who)}
        >
          <option value="" disabled>
            Recent…
          </option>
          {recent.map((who, index) => (
            <option key={JSON.stringify(who)} value={index}>
              {identityOf(who)} {visible(identityParams(who).fields ?? "")}
            </option>
          ))}
        </select>
      )}
    </div>
  );
}
