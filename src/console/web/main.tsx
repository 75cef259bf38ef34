import { render, type VNode } from "preact";
import { token, useQuery } from "./api.ts";
import { applyTheme, Frame } from "./frame.tsx";
import { go, place } from "./location.ts";
import { Loaded } from "./parts/basics.tsx";
import { redeem, SignIn } from "./sign-in.tsx";
import { Signal, useSignal } from "./signal.ts";

const linkFailed = new Signal(false);

/** The code leaves the address bar and the history before anything else happens. */
async function followSignInLink(): Promise<void> {
  const { page, params } = place.value;
  if (page !== "sign-in" || !params.code) return;
  go("#/", { replace: true });
  linkFailed.set(!(await redeem(params.code)));
}

function Session(): VNode {
  const query = useQuery("session", {});
  return query.data ? <Frame {...query.data} /> : <Loaded query={query}>{() => null}</Loaded>;
}

function App(): VNode {
  const [secret, failed] = [useSignal(token), useSignal(linkFailed)];
  return secret ? <Session key={secret} /> : <SignIn linkFailed={failed} />;
}

applyTheme();
await followSignInLink();
place.subscribe(followSignInLink);
render(<App />, document.getElementById("app") as HTMLElement);
