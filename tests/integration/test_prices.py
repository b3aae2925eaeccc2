"""Price lists: what `rocport usage --prices` bills from, and what it refuses."""

import json
import subprocess

import pytest

from lab.host import BUILD
from lab.ledgers import HOUR, Gpu, Held, write_ledger
from lab.price_lists import LABORIOUS

GPUS = [Gpu(), Gpu("pci-0000-10-00.0", "AMD Instinct MI300X OAM", "0x74a1", "gfx942", gib=192),
        Gpu("pci-0000-da-00.0", "Radeon RX 7900 XTX", "0x744c", "gfx1100", gib=24)]
BILL = ["0.75", "1.00", "0.50"]
TWO_EACH = ["2.00"] * 3


@pytest.fixture(scope="module")
def hour_of_each(tmp_path_factory):
    return write_ledger(tmp_path_factory.mktemp("ledger") / "ledger.db", [Held(0, HOUR, gpu) for gpu in GPUS])


@pytest.fixture
def usage(hour_of_each, tmp_path):
    def run(content):
        (tmp_path / "prices.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return subprocess.run([BUILD / "bin/rocport", "usage", hour_of_each, "--by=model", "--format=json",
                               f"--prices={tmp_path}/prices.csv"], capture_output=True, text=True, timeout=120)
    return run


def report(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def costs(result):
    return [line["cost"] for line in report(result)["lines"]]


def refusal(result):
    assert (result.returncode, result.stdout) == (1, "")
    assert "prices.csv" in result.stderr
    return result.stderr


def each(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split("|")]


@pytest.mark.parametrize("content", [
    "MI210,0.75\nMI300X,1\nRX 7900,.5",
    "\ufeffModel,Price\r\nmi210,0.75\r\n\r\nmi300x , 1.00\r\n,\r\nrx 7900,0.50\r\n",
    "Model\tPrice\rMI210\t0.75\rMI300X\t1\rRX 7900\t0.5\r".encode("utf-16"),
    "sep=;\nModell;Preis\nMI210;0,75\xa0€\nMI300X;1,00\xa0€\nRX 7900;0,50\xa0€\n".encode("cp1252"),
    'GPU prices, 2026,\n,,\n,"GPU\nmodel",USD per hour\n,MI210,"$0.75"\n,MI300X,$1.00\n,RX 7900,$ 0.50\nTax is extra\n',
    "Price per month,Price per hour,GiB,Model\n$,$\n540,0.75,64,MI210\n"
    "720,1,192,MI300X\n360,5.00E-01,24,RX 7900\n",
    "Prices;2026\nGPU;Price\nMI210;0,750\nMI300X;1,000\nRX 7900;0,500\n",
    'Kortti,Hinta\nMI210,"0,75"\nMI300X,"1,00"\nRX 7900,"0,50"\n',
    "# closest wins\n*,0.50 USD/h\nInstinct,9\ngfx90a,9\n0x740F,0.75\nInstinct MI300X,1\nMI300,9\nRX 7900 XT,9\n",
    "MI210,0.75\nMI210,0.750\ngfx942,1\ndefault,0.5\nMI100,\n"], ids=range(10))
def test_price_lists_as_people_and_spreadsheets_save_them(usage, content):
    assert costs(usage(content)) == BILL


def test_thousands(usage):
    assert costs(usage("MI210;1.250,5\nMI300X;1.250\n*;1 250")) == ["1250.50", "1250.00", "1250.00"]
    assert costs(usage('MI210,"1,250.5"\nMI300X,"1,250"\n*,1.250')) == ["1250.50", "1250.00", "1.25"]


@pytest.mark.parametrize("content, message", [
    ("", "holds no price"), (b"PK\x03\x04\x14\x00\x06\x00", "save the sheet as CSV"),
    ("MI210,0.75\n", "no price for the model"), ("MI210,\n*,1\n", "line 1"),
    ("model,price\nMI210,\n*,1\n", "line 2: the price of"), ("*,1\nMI210,2\nMI210,3", "lines 2 and 3"),
    ("MI210,-1\n*,1", "line 1"), ("MI210,−1\n*,1", "line 1"), ("*,1\nMI210,(1)", "line 2"), ("*,1\nMI210,5%", "line 2"),
    ("MI210,TBD\n*,1", "line 1"), ("*,1\nMI210,1.2.3", "line 2"), ("*,0.0000000001", "at most 9 decimals"),
    ("*,1e30", "not a price"), ("*;1.250", "thousands or decimals"), ('*,"1,250"', "thousands or decimals"),
    ("*,$1\nMI210,€1", "mixes"), ("model,price,currency\n*,1,USD\nMI210,1,EUR", "mixes"),
    ("model,price\n*,0,75", "more cells"), ("*,0,75", "several columns"), ("model,price per month\n*,500", "one hour"),
    ("model,old price,new price\n*,1,2", "several columns"), ("*,1\n,2", "no model")])
def test_a_price_list_that_could_be_misread_is_refused(usage, content, message):
    assert message in refusal(usage(content))


@pytest.mark.parametrize("heading", each("""
    Price | COST | Rate | GPU price | Unit price | Price (EUR) | Net price excl. VAT | Price 2026 | Preis | Nettopreis
    price per hour | Price/h | $/hr | €/GPU-h | USD per GPU-hour | Hourly rate | Hourly | Per hour | price_per_hour
    PricePerHour | price per hour (min. 1 h) | Price per hour (15 min minimum) | Price per 1 h | Price per GPU per hour
    Price per hour incl. 19% VAT | On-demand price per hour | Cost per hour (billed monthly) | Credits per hour
    Price for one hour | Price per hour (minimum one hour) | Price per GPU-hours
    Preis pro Stunde | Stundensatz | Preis je GPU-Std. (zzgl. MwSt.) | Coût par heure | PRIX HT DE L’HEURE
    Tarif horaire | Precio por hora (sin IVA) | Prezzo all'ora | Costo orario | Preço por hora | Preco/hora
    Prijs per uur | Uurtarief | Pris per timme | Pris pr. time | Timepris | Hinta (€/h) | Tuntihinta (alv 0 %)
    Cena za godzinę | Cena za hodinu bez DPH | ЦЕНА ЗА ЧАС | Стоимость, руб./ч | 价格 | 每小时价格 | 单价（元/卡时）
    1時間あたりの料金（税抜） | 時間単価 | 시간당 가격 | 요금 | Ｐｒｉｃｅ"""))
def test_a_heading_that_says_one_hour_or_only_price_is_read(usage, heading):
    assert costs(usage(f'Model,GiB,"{heading}"\n*,64,2.00\n')) == TWO_EACH


@pytest.mark.parametrize("heading", each("""
    Price/mo | Price per 24 h | Purchase price | List price | Price per GPU | Price per unit | Price per | Price/d
    Price per node-hour | Price per GiB-hour | Price per kWh | Price per hour (8 GPUs) | Price per 1000 GPU-hours
    Price per 0.5 h | Price per 1/2 h | Price per half hour | Price per 2048 GPU-hours | Price (min. 24 h) | Price/min
    Price (d) | Price (p/h) | Price each | Price per 2 GPU-hours | Pris (öre/h) | Price per two hours
    ¢/h | Price per hour (ct) | Price per hour (k$) | Price per hour (USD '000) | TEUR/h | Price per hour (%)
    Hours | GPU-hours | Hour | Max runtime (h) | Hours per USD | h/$ | Usage per hour | Hourly usage | Watts | USD
    Error rate | One-time price | Power cost per hour | Monatspreis | Kaufpreis | Preis pro Tag | Prix par mois
    Precio al mes | Kuukausihinta | Цена за месяц | 每月价格 | 月額料金 | 価格（千円/時） | 월 요금 | ราคาต่อเดือน"""))
def test_any_other_heading_is_refused_and_the_right_one_named(usage, heading):
    error = refusal(usage(f'Model,"{heading}"\n*,2.00\n'))
    assert "line 1" in error and '"price per hour"' in error


@pytest.mark.parametrize("content", [
    "Model,Price,Max runtime (h)\n*,2.00,48", "Model,Hours,Price\n*,48,2.00", "Model,Price,Max runtime\n*,2.00,48 h",
    "Model,Price,Price per hour\n*,9000,2.00", "Model,Price/mo,Price/h\n*,900/mo,2.00", "GFX942,2.00\n*,2.00",
    "Model,Price per node-hour,Price per GPU-hour\n*,16,2.00", "Model,Price,Price\n,per month,per hour\n*,900,2.00",
    "Model,Price,Unit\n*,2.00,GPU-hour", "Model,Price,Cost centre\n*,2.00,4711", "Model,Price\n-,USD/h\n*,2.00",
    "Model,Price,Memory,Note\n*,2.00,64 GiB,new this month", "#,Model,Price\n1,*,2.00", "Type,GPUs,Price\n*,4,2.00",
    "Monthly invoice\nModel,Price per hour\n*,2.00", "Tarifs mis à jour\nModèle,Prix\n*,2.00",
    "2026年3月 価格表\nモデル,価格\n*,2.00", "Price list,Acme\nVersion,3\nModel,Price\n*,2.00",
    "Our cluster has 8 GPUs per node\n*,2.00", "Prices, 2026\nModel;Price\nMI210;2,00\n*;2,00", ",Price\n*,2.00",
    "*;2,00 €/Std.", "*;2,00 zł", "*;2,00 руб. в час", "*,2円/時間", "*,R$ 2.00",
    "*,２．００", "*,2.00 TRY", "Prices for Acme Corp\n*,2.00", "*,2.00,0000:3d:00.0", "*,2.00\r\n\x1a",
    "*,2.00 CHF per GPU-hour"])
def test_the_price_is_found_among_other_things(usage, content):
    assert costs(usage(content)) == TWO_EACH


@pytest.mark.parametrize("content, line", [
    ("Monthly prices\nModel,Price\n*,900", 1), ("Preise pro Tag\n*,48", 1), ("# USD per month\n*,900", 1),
    ("Prices for 24 hours\nModel,Price\n*,48", 1), ("Prices per term\n*,900", 1), ("月額料金表\n*,900", 1),
    ("Prices in cents\nModel,Price per hour\n*,200", 1), ("Prices per node\nModel,Price per hour\n*,16", 1),
    ("Model,Price\n*,900\nAll prices are per month", 3), ("Model,Price\n*,2\n,per month\nMI210,900", 3),
    ("Model,Price,(prices per month)\n*,900", 1), ("Model,Price\n,per month\n*,900", 1),
    ("Model,Price\n,per lunation\n*,900", 2), ("Model,Electricity\n,EUR/h\n*,0.10", 1), ("Acme,Prices\n,W\n*,300", 1),
    ("Model,Price,Unit\nMI210,2,hour\n*,900,month", 3), ("Model,Price,Per\n*,48,24 h", 2),
    ("Model,Price,Unit\n*,900,lunation", 2), ("Model,Price per hour,Unit\n*,16,node", 2),
    ("Model,Price,Plan\n*,900,monthly", 2), ("Model,Price,Currency\n*,200,cents", 2), ("*,900,month", 1),
    ("*,48,24 h", 1), ("MI210,2\n*,2.00/mo", 2), ("MI210,2.00/mo\n*,2", 1), ("MI210,2\n*,2万", 2),
    ("MI210,2\n*,48 DAY", 2), ("MI210,2\n*,75 øre", 2), ("MI210,2\n*,48 h", 2), ("MI210,2\n*,2 €/kWh", 2),
    ("Model,Price,Weekend USD/h\n*,9000,2", 1), ("Model,Price,Purchase price\n*,2,9000", 1),
    ("Model,,Price\n*,64,TBD", 2), ("*,64,about $2", 1), ("Model,Setup\n,Price\n*,900", 1), ("MI210,2\n*,2²", 2),
    ("Model,Price,Term\n*,900,1 month", 2),
    ("Prices for 8 GPUs\n*,16", 1), ("Prices for 1 day\n*,48", 1), ("Model,USD/h,EUR/h\n*,2,1.80", 1)])
def test_another_unit_anywhere_in_the_list_is_refused(usage, content, line):
    error = refusal(usage(content))
    assert f"line {line}:" in error and ("price per hour" in error or "price per GPU-hour" in error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("content, cost, currency", [
    ("*;2 €", "2.00", "€"), ("*,£2", "2.00", "£"), ("*;1\xa0250,00\xa0€\r\n", "1250.00", "€"),
    ("*;1\xa0250", "1250.00", None), ("Modelo;Preço\n*;2\n", "2.00", None), ("Modèle;Coût\r\n*;2\r\n", "2.00", None),
    ("Model,Price,Note\n*,2,café", "2.00", None), ("#\n" * 40000 + "*;2 €", "2.00", "€")], ids=range(8))
def test_the_encoding_changes_nothing(usage, encoding, content, cost, currency):
    found = report(usage((("\ufeff" if encoding == "utf-16-be" else "") + content).encode(encoding)))
    assert (found["lines"][0]["cost"], found["currency"]) == (cost, currency)


@pytest.mark.parametrize("content", ["Модель;Цена за месяц\n*;900".encode("cp1251"), "*,2万".encode("gbk"),
                                     "モデル,月額\n*,900".encode("cp932"), "*,200¢".encode("mac-roman")], ids=range(4))
def test_another_code_page_gives_no_wrong_bill(usage, content):
    assert "price per hour" in refusal(usage(content))


@pytest.mark.parametrize("shape", LABORIOUS)
def test_the_largest_lists_are_read(usage, shape):
    assert costs(usage(LABORIOUS[shape](1_000_000))) == TWO_EACH
