import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { ApiError, post, setToken, useAction } from "./api.ts";
import { Notice, Problem } from "./parts/basics.tsx";

/** Trades a link's code for the token. False if the code is used up or too old. */
export async function redeem(code: string): Promise<boolean> {
  try {
    setToken((await (await post("sign-in", code, {})).json()).token);
    return true;
  } catch {
    return false;
  }
}

export function SignIn({ linkFailed }: { linkFailed: boolean }): VNode {
  const [typed, setTyped] = useState("");
  const action = useAction();
  const signIn = async (): Promise<void> => {
    const secret = typed.trim();
    if (!/^[!-~]+$/.test(secret)) throw new ApiError({ code: "refused", message: "That is not a token." });
    await post("api/session", secret, {});
    setToken(secret);
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    void action.run(signIn);
  };
  return (
    <form class="sign-in" onSubmit={submit}>
      <img src="icon.svg" alt="" />
      <h1>Sign in to cairnfs</h1>
      {linkFailed && <Notice tone="warn">That link has been used, or has expired.</Notice>}
      <p class="faint">
        Open the link that <code>cairnfs console</code> printed. Press Enter in its terminal for a new one.
      </p>
      <label class="field">
        Or enter the token
        <input
          type="password"
          autocomplete="off"
          required
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
      </label>
      <Problem error={action.error} />
      <button type="submit" class="primary" disabled={action.busy}>
        Sign in
      </button>
    </form>
  );
}
