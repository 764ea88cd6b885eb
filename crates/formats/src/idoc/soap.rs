//! The answers that SAP's SOAP port for IDocs expects.

use quick_xml::escape::escape;
use quick_xml::events::Event;

use super::control::Control;
use super::xml::each_idoc;
use crate::error::InputError;
use crate::spool::Spool;
use crate::text::Text;

const MESSAGES: &str = "urn:sap-com:document:sap:idoc:soap:messages";

/// The version of SOAP that a sender speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Soap {
    V11,
    V12,
}

impl Soap {
    /// That of the envelope, if the body starts with one.
    pub fn of(body: &mut Spool) -> std::io::Result<Option<Self>> {
        // A body that turns out to be no text must get a fault too, so this looks at its ASCII alone.
        let mut head = body.head()?;
        head.retain(|byte| (1..128).contains(byte));
        let mut reader = quick_xml::Reader::from_reader(&head[..]);
        loop {
            match reader.read_event() {
                Ok(Event::Start(root)) if root.local_name().into_inner() == "Envelope" => {
                    let is_new = root.contains(Self::V12.namespace());
                    return Ok(Some(if is_new { Self::V12 } else { Self::V11 }));
                }
                Ok(Event::Start(_) | Event::Eof) | Err(_) => return Ok(None),
                Ok(_) => {}
            }
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::V11 => "text/xml; charset=utf-8",
            Self::V12 => "application/soap+xml; charset=utf-8",
        }
    }

    /// Confirms each IDoc of a load by its `DOCNUM`. The `DbId` is the load's id and the IDoc's place in it.
    pub fn response(self, idocs: &mut Text, load_id: u64) -> Result<String, InputError> {
        let mut root = None;
        let mut assignments = String::new();
        let mut place = 0;
        each_idoc(idocs, |idoc| {
            let control = Control::of(idoc.element);
            let is_bare = matches!(idoc.parent, "Body" | "");
            root.get_or_insert_with(|| {
                element_name(if is_bare { control.get("IDOCTYP") } else { idoc.parent })
            });
            let number: String = control.get("DOCNUM").chars().filter(|c| !c.is_control()).take(64).collect();
            place += 1;
            assignments += &format!(
                "<IdocAssign><TransferId>{}</TransferId><DbId>{load_id:010}{place:06}</DbId></IdocAssign>",
                escape(number)
            );
            Ok::<_, InputError>(())
        })?;
        let root = root.unwrap_or_default();
        Ok(self.envelope(&format!("<{root}Response xmlns=\"{MESSAGES}\">{assignments}</{root}Response>")))
    }

    pub fn fault(self, is_senders: bool, reason: &str) -> String {
        let reason = escape(reason.replace(char::is_control, " "));
        self.envelope(&match self {
            Self::V11 => {
                let code = if is_senders { "Client" } else { "Server" };
                format!("<soap:Fault><faultcode>soap:{code}</faultcode><faultstring>{reason}</faultstring></soap:Fault>")
            }
            Self::V12 => {
                let code = if is_senders { "Sender" } else { "Receiver" };
                format!(
                    "<soap:Fault><soap:Code><soap:Value>soap:{code}</soap:Value></soap:Code>\
                     <soap:Reason><soap:Text xml:lang=\"en\">{reason}</soap:Text></soap:Reason></soap:Fault>"
                )
            }
        })
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::V11 => "http://schemas.xmlsoap.org/soap/envelope/",
            Self::V12 => "http://www.w3.org/2003/05/soap-envelope",
        }
    }

    fn envelope(self, body: &str) -> String {
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <soap:Envelope xmlns:soap=\"{}\"><soap:Body>{body}</soap:Body></soap:Envelope>",
            self.namespace()
        )
    }
}

/// An IDoc type as XML allows it in a name.
fn element_name(idoc_type: &str) -> String {
    let name = idoc_type.replace('/', "_-");
    let name = name.trim_start_matches(|c: char| !c.is_ascii_alphabetic() && c != '_');
    name.chars().filter(|&c| c.is_ascii_alphanumeric() || "_-.".contains(c)).take(100).collect()
}
