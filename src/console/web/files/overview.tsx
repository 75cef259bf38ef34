import type { VNode } from "preact";
import type { Layout, Route, Who } from "../../protocol.ts";
import { identityOf, visible } from "../format.ts";
import { link } from "../location.ts";
import { Badge, Limits } from "../parts/basics.tsx";

export const whereItLands = ({ kind, namespace, lifetime }: Route): string =>
  `${kind}${namespace ? `: ${namespace.join(" › ")}` : ""}. ${lifetime}`;

const asFolder = (path: string): string => visible(path.replace(/\/?$/, "/"));

export function Overview({ as, layout: { routes, rules, closed } }: { as: Who; layout: Layout }): VNode {
  return (
    <div class="scroll overview">
      <h2>Routes</h2>
      <p class="faint">Where each folder lands for {identityOf(as)}.</p>
      <div class="card">
        {routes.map(({ path, kind, namespace, description, lifetime, limits }) => (
          <div class="card-row" key={path}>
            <code>{asFolder(path)}</code>
            <div>
              <Badge word={kind} />{" "}
              {namespace && (
                <a href={link("store", { namespace: JSON.stringify(namespace) })}>{visible(namespace.join(" › "))}</a>
              )}
              <p class="faint">
                {description} {lifetime}
              </p>
            </div>
            <Limits limits={limits} />
          </div>
        ))}
        {closed.map(({ path, reason }) => (
          <div class="card-row faint" key={path}>
            <code>{asFolder(path)}</code>
            <p>
              {reason.replace(
                /^The application must set (\w+?)(?:Id)? in the context/,
                "Choose a $1 to see these files",
              )}
            </p>
            <Badge word="closed" />
          </div>
        ))}
      </div>
      <h2>Rules</h2>
      <p class="faint">
        {rules.length > 0
          ? "The first that matches applies."
          : "None. This agent may read and change all of the above."}
      </p>
      <div class="card">
        {rules.map(({ pattern, access }) => (
          <div class="card-row rule" key={pattern}>
            <code>{visible(pattern)}</code>
            <Badge word={access} />
          </div>
        ))}
      </div>
    </div>
  );
}
