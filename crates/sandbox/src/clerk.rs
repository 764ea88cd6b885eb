//! The admin routes by which a script books single events, as a clerk would in SAP.

use jiff::civil::Date;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::http::Request;
use crate::oracle::Dunning;
use crate::utility::records::{AccountId, ItemId, Reason, Terms, Validity};
use crate::utility::{Lock, Locked, Process, Utility};

pub(crate) const ROUTES: &str = "POST or DELETE /sandbox/locks; PATCH /sandbox/partners/{id}, \
    /sandbox/accounts/{id} or /sandbox/items/{id}; POST /sandbox/accounts/{id}/invoice; \
    POST /sandbox/items/{id}/payment, /return or /promise";

type Failure = Box<dyn std::error::Error>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Item,
    Account,
    Contract,
    Partner,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LockBody {
    on: Level,
    id: String,
    #[serde(default)]
    process: Process,
    from: Option<Date>,
    until: Option<Date>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AmountBody {
    amount: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReturnBody {
    clearing_document: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PartnerBody {
    died: Option<Date>,
}

/// Gives `None` for a route that is not one of these.
pub(crate) fn book(
    utility: &mut Utility,
    request: &Request<'_>,
    path: &[&str],
) -> Result<Option<Value>, Failure> {
    let reply = match (request.method, path) {
        ("POST", ["locks"]) => {
            utility.set_lock(lock(request.json()?)?)?;
            json!({"locks": utility.locks().count()})
        }
        ("DELETE", ["locks"]) => {
            utility.lift_lock(lock(request.json()?)?)?;
            json!({"locks": utility.locks().count()})
        }
        ("PATCH", ["partners", id]) => {
            let number = partner_id(id)?;
            let changed = patched(&PartnerBody { died: utility.partner_mut(number)?.died }, request)?;
            utility.change_partner(number, |partner| partner.died = changed.died)?;
            json!(changed)
        }
        ("PATCH", ["accounts", id]) => {
            let id = account_id(id)?;
            let changed = patched(&utility.account_mut(id)?.terms, request)?;
            utility.change_account(id, |terms| *terms = changed)?;
            json!(changed)
        }
        ("PATCH", ["items", id]) => {
            let id = item_id(id)?;
            let changed = patched(&utility.item(id)?.leading().terms, request)?;
            utility.change_terms(id, |terms| *terms = Terms { text: terms.text.clone(), ..changed })?;
            json!({"terms": changed, "dunning_block_reasons": Dunning::new(utility, &[], utility.today()).item(id)})
        }
        ("POST", ["accounts", id, "invoice"]) => {
            let amount = request.json::<AmountBody>()?.amount.ok_or("give an `amount`, such as \"80.00\"")?;
            json!({"item": utility.invoice(account_id(id)?, &amount)?.to_string()})
        }
        ("POST", ["items", id, "payment"]) => {
            let document = match request.json::<AmountBody>()?.amount {
                Some(amount) => utility.pay(item_id(id)?, &amount)?,
                None => utility.clear(item_id(id)?, Reason::Payment)?,
            };
            json!({"clearing_document": document})
        }
        ("POST", ["items", id, "return"]) => {
            utility.return_debit(item_id(id)?, request.json::<ReturnBody>()?.clearing_document)?;
            json!({})
        }
        ("POST", ["items", id, "promise"]) => json!({"promise": utility.promise_to_pay(&[item_id(id)?])?}),
        _ => return Ok(None),
    };
    Ok(Some(reply))
}

/// The value with the request's fields in place of its own.
fn patched<T: Serialize + DeserializeOwned>(present: &T, request: &Request<'_>) -> Result<T, Failure> {
    let mut fields = json!(present);
    for (name, value) in request.json::<Map<String, Value>>()? {
        fields[name] = value;
    }
    Ok(serde_json::from_value(fields)?)
}

fn lock(body: LockBody) -> Result<Lock, String> {
    let on = match body.on {
        Level::Item => Locked::from(item_id(&body.id)?),
        Level::Account => Locked::Account(account_id(&body.id)?),
        Level::Contract => Locked::Contract(account_id(&body.id)?),
        Level::Partner => Locked::Partner(partner_id(&body.id)?),
    };
    let always = Validity::default();
    let lock = Lock { process: body.process, ..Lock::dunning(on) };
    Ok(lock.valid(body.from.unwrap_or(always.from), body.until.unwrap_or(always.until)))
}

fn item_id(id: &str) -> Result<ItemId, String> {
    ItemId::parse(id).ok_or_else(|| format!("`{id}` is no item's id, which is like 4711001-0-1"))
}

fn account_id(id: &str) -> Result<AccountId, String> {
    AccountId::parse(id).ok_or_else(|| format!("`{id}` is no account's id, which is like 20000001-999996"))
}

fn partner_id(id: &str) -> Result<u64, String> {
    id.parse().map_err(|_| format!("`{id}` is no partner's id, which is like 999996"))
}
